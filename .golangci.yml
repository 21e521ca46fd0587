version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
  settings:
    gosec:
      excludes:
        - G103 # The sandbox and the SDK map and share memory.
        - G115 # Wasm values are bit patterns, and their conversions are meant.
        - G304 # The operator names the files.
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
    depguard:
      # Data flows one way: under host/, a package may import only the ones that it lists.
      rules:
        capabilities:
          list-mode: strict
          files: ["**/capabilities/*.go", "!$test"]
          allow: [$gostd, github.com/lestrrat-go/jwx/v4]
        sdk:
          list-mode: strict
          files: ["**/sdk/*.go", "**/sdk/**/*.go"]
          allow: [$gostd, github.com/toolgate/toolgate/sdk]
        server:
          list-mode: lax
          files:
            - "**/host/server/*.go"
            - "!$test"
          deny: &upward [{pkg: github.com/toolgate/toolgate/host, desc: that is a layer above this one}]
          allow:
            - github.com/toolgate/toolgate/host$
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal
        host:
          list-mode: lax
          files:
            - "**/host/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/tracing
            - github.com/toolgate/toolgate/host/extension$
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/node
            - github.com/toolgate/toolgate/host/internal/workspace
            - github.com/toolgate/toolgate/host/internal/effect
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/policy
            - github.com/toolgate/toolgate/host/internal/store
            - github.com/toolgate/toolgate/host/internal/sandbox
            - github.com/toolgate/toolgate/host/internal/secret
            - github.com/toolgate/toolgate/host/internal/keys
            - github.com/toolgate/toolgate/host/internal/ledger
            - github.com/toolgate/toolgate/host/internal/identity
            - github.com/toolgate/toolgate/host/internal/once
            - github.com/toolgate/toolgate/host/internal/approval
            - github.com/toolgate/toolgate/host/internal/usage
            - github.com/toolgate/toolgate/host/internal/label
            - github.com/toolgate/toolgate/host/internal/revoke
        author:
          list-mode: lax
          files:
            - "**/host/internal/author/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/discover
            - github.com/toolgate/toolgate/host/internal/node
            - github.com/toolgate/toolgate/host/internal/workspace
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/sandbox
        install:
          list-mode: lax
          files:
            - "**/host/internal/install/*.go"
            - "**/host/internal/install/*/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/install/oci
            - github.com/toolgate/toolgate/host/internal/discover
            - github.com/toolgate/toolgate/host/internal/node
            - github.com/toolgate/toolgate/host/internal/workspace
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/worker
            - github.com/toolgate/toolgate/host/internal/sandbox
        discover:
          list-mode: lax
          files:
            - "**/host/internal/discover/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/sandbox
        workbench:
          list-mode: lax
          files:
            - "**/host/internal/workbench/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/workspace
            - github.com/toolgate/toolgate/host/internal/effect/state
            - github.com/toolgate/toolgate/host/internal/identity
            - github.com/toolgate/toolgate/host/internal/label
            - github.com/toolgate/toolgate/host/internal/ledger
            - github.com/toolgate/toolgate/host/internal/usage
            - github.com/toolgate/toolgate/host/internal/policy
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/store
        node:
          list-mode: lax
          files:
            - "**/host/internal/node/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/backup
            - github.com/toolgate/toolgate/host/internal/rollout
            - github.com/toolgate/toolgate/host/extension$
            - github.com/toolgate/toolgate/host/internal/extend
            - github.com/toolgate/toolgate/host/internal/worker
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/workspace
            - github.com/toolgate/toolgate/host/internal/effect
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/policy
            - github.com/toolgate/toolgate/host/internal/store
            - github.com/toolgate/toolgate/host/internal/sandbox
            - github.com/toolgate/toolgate/host/internal/secret
            - github.com/toolgate/toolgate/host/internal/keys
            - github.com/toolgate/toolgate/host/internal/ledger
            - github.com/toolgate/toolgate/host/internal/identity
            - github.com/toolgate/toolgate/host/internal/once
            - github.com/toolgate/toolgate/host/internal/approval
            - github.com/toolgate/toolgate/host/internal/usage
            - github.com/toolgate/toolgate/host/internal/label
            - github.com/toolgate/toolgate/host/internal/revoke
        workspace:
          list-mode: lax
          files:
            - "**/host/internal/workspace/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/extend
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/effect
            - github.com/toolgate/toolgate/host/internal/secret
            - github.com/toolgate/toolgate/host/internal/policy
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/sandbox
        effect:
          list-mode: lax
          files:
            - "**/host/internal/effect/*.go"
            - "**/host/internal/effect/*/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/tracing
            - github.com/toolgate/toolgate/host/internal/dsn
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/effect
            - github.com/toolgate/toolgate/host/internal/label
            - github.com/toolgate/toolgate/host/internal/keys
            - github.com/toolgate/toolgate/host/internal/store
            - github.com/toolgate/toolgate/host/internal/ledger
            - github.com/toolgate/toolgate/host/internal/secret
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/sandbox
        extend:
          list-mode: lax
          files:
            - "**/host/internal/extend/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/extension
            - github.com/toolgate/toolgate/host/internal/secret
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/dsn
            - github.com/toolgate/toolgate/host/internal/child
            - github.com/toolgate/toolgate/host/internal/wire
        shipped-extensions:
          list-mode: lax
          files:
            - "**/host/extension/*/*.go"
            - "**/host/extension/internal/*/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/extension$
            - github.com/toolgate/toolgate/host/extension/internal
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/dsn
        state:
          list-mode: lax
          files:
            - "**/host/internal/approval/*.go"
            - "**/host/internal/backup/*.go"
            - "**/host/internal/rollout/*.go"
            - "**/host/internal/once/*.go"
            - "**/host/internal/usage/*.go"
            - "**/host/internal/label/*.go"
            - "**/host/internal/revoke/*.go"
            - "**/host/internal/identity/*.go"
            - "**/host/internal/keys/*.go"
            - "**/host/internal/ledger/*.go"
            - "**/host/internal/secret/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/approval
            - github.com/toolgate/toolgate/host/internal/rollout
            - github.com/toolgate/toolgate/host/internal/once
            - github.com/toolgate/toolgate/host/internal/usage
            - github.com/toolgate/toolgate/host/internal/revoke
            - github.com/toolgate/toolgate/host/extension$
            - github.com/toolgate/toolgate/host/internal/dsn
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/identity
            - github.com/toolgate/toolgate/host/internal/keys
            - github.com/toolgate/toolgate/host/internal/ledger
            - github.com/toolgate/toolgate/host/internal/config
            - github.com/toolgate/toolgate/host/internal/store
        extension:
          list-mode: lax
          files:
            - "**/host/extension/*.go"
            - "**/host/internal/wire/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/child
            - github.com/toolgate/toolgate/host/internal/wire
        dsn:
          list-mode: lax
          files:
            - "**/host/internal/dsn/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/store
        policy:
          list-mode: lax
          files:
            - "**/host/internal/policy/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/registry
            - github.com/toolgate/toolgate/host/internal/config
        registry:
          list-mode: lax
          files:
            - "**/host/internal/registry/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
            - github.com/toolgate/toolgate/host/internal/config
        base:
          list-mode: lax
          files:
            - "**/host/internal/config/*.go"
            - "**/host/internal/store/*.go"
            - "**/host/internal/child/*.go"
            - "**/host/internal/tracing/*.go"
            - "**/host/api/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/api
        worker:
          list-mode: lax
          files:
            - "**/host/internal/worker/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/sandbox
            - github.com/toolgate/toolgate/host/internal/child
        sandbox:
          list-mode: lax
          files:
            - "**/host/internal/sandbox/*.go"
            - "**/host/internal/sandbox/*/*.go"
            - "!$test"
          deny: *upward
          allow:
            - github.com/toolgate/toolgate/host/internal/sandbox
            - github.com/toolgate/toolgate/host/internal/child
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests start the binary and their own servers, on paths and seeds of their own.
      - path: _test\.go|^bench/
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/toolgate/toolgate]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
