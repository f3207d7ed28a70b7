# Needs only Go and make: every other tool is fetched into $(TOOLS) on first use.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.NOTPARALLEL:

ALL_COMPONENTS := unpacker catalog upgradegate
VERSION ?= 0.1.0
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/triptych
export TOOLS
export CGO_ENABLED ?= 0

tool = $$(hack/tool $(1))

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: generate
generate: ## Generate the deep-copy code.
	"$(call tool,controller-gen)" object paths=./api/...

.PHONY: manifests
manifests: ## Generate the CRDs and each component's roles from the markers.
	"$(call tool,controller-gen)" crd paths=./api/... output:crd:dir=config/crd/bases
	for c in $(ALL_COMPONENTS); do \
	  "$(call tool,controller-gen)" rbac:roleName=triptych-$$c paths="./controllers/$$c/...;./internal/component" output:rbac:dir=config/rbac/$$c; \
	done

.PHONY: build
build: ## Build the three static binaries into bin/.
	CGO_ENABLED=0 go build -ldflags '-s -w -X triptych.dev/triptych/internal/component.Version=$(VERSION)' -o bin/ ./cmd/...

.PHONY: envtest
envtest: ## Fetch etcd, kube-apiserver and kubectl, and print their folder.
	@hack/tool envtest
