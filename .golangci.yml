version: "2"
run:
  build-tags: [nginx, node, postgres]
linters:
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableChecksOnMethods]
        - name: package-comments
        - name: var-naming
        - name: redefines-builtin-id
        - name: unreachable-code
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/streambed/streambed]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
