schema: olm.package
name: broken
---
schema: olm.package
name: widget
defaultChannel: stable
---
schema: olm.channel
package: widget
name: stable
entries:
- name: widget.v1.9.0
- name: widget.v1.10.0
  replaces: widget.v1.9.0
---
schema: olm.channel
package: widget
name: 4.10
entries:
- name: widget.v1.9.0
---
schema: olm.channel
package: widget
name: forked
entries:
- name: widget.v1.9.0
- name: widget.v1.10.0
---
schema: olm.bundle
package: widget
name: widget.v1.9.0
image: registry.example/widget:1.9.0
properties:
- type: olm.package
  value:
    packageName: widget
    version: 1.9.0
---
schema: olm.bundle
package: widget
name: widget.v1.10.0
image: registry.example/widget:1.10.0
properties:
- type: olm.package
  value:
    packageName: widget
    version: 1.10.0
---
schema: olm.deprecations
package: widget
entries:
- reference:
    schema: olm.channel
    name: 4.10
  message: Use stable.
- reference:
    schema: olm.bundle
    name: widget.v1.9.0
  message: It loses data.
