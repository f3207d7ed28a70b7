# Unpack Jobs run the unpacker's own image, so an image override must reach TRIPTYCH_IMAGE too.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
