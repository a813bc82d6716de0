#!/usr/bin/env bash
# Regenerates internal/wire from store.proto. It needs protoc 27 or later.
set -euo pipefail
cd "$(dirname "$0")/.."

bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
GOBIN=$bin go install google.golang.org/protobuf/cmd/protoc-gen-go
GOBIN=$bin go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2

# Protobuf registers a file by its path for the whole program, so the path names this project.
module=$(go list -m)
PATH=$bin:$PATH protoc --proto_path=streambed/v2=remote \
	--go_out=. --go_opt=module="$module" --go-grpc_out=. --go-grpc_opt=module="$module" streambed/v2/store.proto
