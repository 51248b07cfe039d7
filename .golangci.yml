version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      # Imports point down the layers in docs/architecture.md. Each layer's rule denies
      # tlcache/internal, except for the packages that it allows. An entry is a prefix
      # unless it ends with $.
      rules:
        base:
          list-mode: lax
          files:
            - ${base-path}/durable/**
            - ${base-path}/fanout/**
            - ${base-path}/protocol/**
            - ${base-path}/server/**
            - ${base-path}/timelinecache/**
            - ${base-path}/internal/storage/**
            - ${base-path}/internal/telemetry/**
            - ${base-path}/internal/util/**
            - "!$test"
          allow:
            - tlcache/internal/storage
            - tlcache/internal/telemetry
            - tlcache/internal/util
          deny: &upward
            - pkg: tlcache/internal
              desc: a package may import only its own layer and lower layers
        state:
          list-mode: lax
          files:
            - ${base-path}/internal/state/**
            - "!$test"
          allow:
            - tlcache/internal/state
            - tlcache/internal/storage
            - tlcache/internal/telemetry
            - tlcache/internal/util
          deny: *upward
        engine:
          list-mode: lax
          files:
            - ${base-path}/internal/engine/**
            - "!$test"
          allow:
            - tlcache/internal/engine
            - tlcache/internal/state
            - tlcache/internal/storage
            - tlcache/internal/telemetry
            - tlcache/internal/util
          deny: *upward
        cluster:
          list-mode: lax
          files:
            - ${base-path}/internal/archiver/**
            - ${base-path}/internal/cluster/**
            - "!$test"
          allow:
            - tlcache/internal/archiver
            - tlcache/internal/cluster
            - tlcache/internal/engine
            - tlcache/internal/state
            - tlcache/internal/storage
            - tlcache/internal/telemetry
            - tlcache/internal/util
          deny: *upward
        service:
          list-mode: lax
          files:
            - ${base-path}/internal/service/**
            - "!$test"
          allow:
            - tlcache/internal/service
            - tlcache/internal/archiver
            - tlcache/internal/cluster
            - tlcache/internal/engine
            - tlcache/internal/state
            - tlcache/internal/storage
            - tlcache/internal/telemetry
            - tlcache/internal/util
          deny: *upward
        api:
          list-mode: lax
          files:
            - ${base-path}/internal/api/**
            - "!$test"
          allow:
            - tlcache/internal/api
            - tlcache/internal/service
            - tlcache/internal/archiver
            - tlcache/internal/cluster
            - tlcache/internal/engine
            - tlcache/internal/state
            - tlcache/internal/storage
            - tlcache/internal/telemetry
            - tlcache/internal/util
          deny: *upward
        api-uses-service:
          files:
            - ${base-path}/internal/api/**
            - "!$test"
          deny:
            - pkg: tlcache/internal/engine
              desc: &use-service a transport reads and writes through internal/service
            - pkg: tlcache/internal/state$
              desc: *use-service
            - pkg: tlcache/internal/state/record
              desc: *use-service
        testutil:
          files:
            - "!$test"
            - "!${base-path}/internal/testutil/**"
          deny:
            - pkg: tlcache/internal/testutil
              desc: only tests may import it
        model:
          files:
            - ${base-path}/internal/testutil/model/**
            - "!$test"
          deny:
            - pkg: tlcache/
              desc: the reference model shares no code with the server
        json:
          deny:
            - pkg: encoding/json
              desc: &use-json use github.com/go-json-experiment/json
            - pkg: github.com/tidwall/gjson
              desc: *use-json
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gci
    - gofumpt
  settings:
    gci:
      sections: [standard, default, localmodule]
    gofumpt:
      module-path: tlcache
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
