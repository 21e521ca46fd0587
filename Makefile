GOLANGCI_VERSION := v2.16.0
GOLANGCI := bin/golangci-lint-$(GOLANGCI_VERSION)
GUESTS := ./sdk/... ./plugins/... ./host/internal/testkit/probe
WASM := GOOS=wasip1 GOARCH=wasm

WORKSPACE ?= workspace
LISTEN ?= 127.0.0.1:7420
FUZZTIME ?= 30s
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64

.PHONY: run build dist generate test race lint lint-others cross bench soak clean

define WELCOME

Paste this into an MCP client:

  {"mcpServers": {"toolgate": {"type": "http", "url": "http://$(LISTEN)/mcp",
    "headers": {"Authorization": "Bearer %s"}}}}

Or, for a client that starts its servers itself:

  {"mcpServers": {"toolgate": {"command": "$(CURDIR)/bin/toolgate",
    "args": ["serve", "--stdio", "--user", "u-1042", "--dir", "%s"]}}}

Ask the agent to send the welcome message to desk@corp.example, or try it in another terminal:

  bin/toolgate call notification_send --dir '$(WORKSPACE)' --user u-1042 --input '{"recipient": "desk@corp.example", "template": "welcome"}'
  bin/toolgate inbox --dir '$(WORKSPACE)'

A recipient at partner.example waits for your approval, and one at blocked.example is denied.


endef
export WELCOME

# Builds everything, sets up a workspace on first use, and serves it.
run: build
	@if [ -f '$(WORKSPACE)/toolgate.yaml' ]; then bin/toolgate build --dir '$(WORKSPACE)'; \
	else echo 'Writing a starter workspace, and building its plugins...'; bin/toolgate init --json --dir '$(WORKSPACE)' >/dev/null; fi
	@token=$$(bin/toolgate token create --dir '$(WORKSPACE)' --user u-1042 --agent assistant) && \
	printf "$$WELCOME" "$$token" "$$(cd '$(WORKSPACE)' && pwd)"
	@bin/toolgate serve --dir '$(WORKSPACE)' --listen $(LISTEN)

build:
	CGO_ENABLED=0 go build -o bin/toolgate ./cmd/toolgate

# Writes an archive for each platform, with the starter's plugins built and beside the program.
dist: build
	rm -rf dist && bin/toolgate init --json --dir dist/starter >/dev/null
	set -e; for platform in $(PLATFORMS); do \
		folder=dist/toolgate-$$platform; mkdir $$folder; cp -R dist/starter/plugins README.md CHANGELOG.md SECURITY.md docs $$folder; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -ldflags='-s -X github.com/toolgate/toolgate/host/server.release=$(VERSION)' -o $$folder/ ./cmd/toolgate; \
		tar -czf $$folder.tar.gz -C dist toolgate-$$platform; rm -r $$folder; \
	done
	rm -r dist/starter && cd dist && shasum -a 256 *.tar.gz >SHA256SUMS

# Writes the Go code for host/extension/extension.proto, and schemas/.
generate:
	go generate ./host/internal/wire
	go run ./cmd/toolgate schemas

# Whatever opens a store imports it. The sandbox's tests do so only for their fixtures.
WITH_STORE = $$(go list -test -f '{{.ForTest}} {{.Deps}}' ./... | awk '/^git.*internal\/store[] ]/ && $$1 !~ /sandbox|worker/ {print $$1}' | sort -u)

test:
	TOOLGATE_TEST_POSTGRES= go test ./...
ifdef TOOLGATE_TEST_POSTGRES
	go test $(WITH_STORE)
else
	@echo 'Skipped: the run of these tests on PostgreSQL, and those of a cluster. To include them: .ci/with-postgres make test'
endif

# Compiling Wasm under the race detector is slow, so the shared fixtures are built without it first.
race:
	go test ./host/internal/sandbox
	go test -race -timeout 30m ./...

# Go's tools pass over the guests' files unless they are run for the guests' platform too.
lint: $(GOLANGCI)
	go mod tidy -diff
	go vet ./...
	$(WASM) go vet -tags toolgate_reseed $(GUESTS)
	$(GOLANGCI) run ./...
	cd host/internal/wire/generate && go vet . && '$(CURDIR)/$(GOLANGCI)' run .
	$(WASM) $(GOLANGCI) run --build-tags toolgate_reseed $(GUESTS)
	GOOS=darwin $(GOLANGCI) run ./host/internal/sandbox ./host/internal/worker ./host/internal/child

# The source that is not Go. It needs .ci/with-programs.
lint-others:
	npm ci --prefix .ci/lint --no-audit --no-fund
	.ci/lint/node_modules/.bin/tsc --project .ci/lint
	.ci/lint/node_modules/.bin/biome ci --error-on-warnings
	clang --target=wasm32 -Wall -Wextra -Wconversion -Werror -fsyntax-only examples/plugins/c/plugin.c
	clang --target=wasm32 --analyze -Xclang -analyzer-werror -o /dev/null examples/plugins/c/plugin.c
	rustfmt --edition 2024 --check examples/plugins/rust/plugin.rs
	clippy-driver --edition 2024 --target wasm32-unknown-unknown --crate-type cdylib --emit metadata --out-dir bin -D warnings examples/plugins/rust/plugin.rs

$(GOLANGCI):
	GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/toolgate
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/toolgate

# To include PostgreSQL: .ci/with-postgres make bench
bench: build
	go test -p 1 -timeout 30m ./host ./host/cli ./host/server ./host/internal/policy ./host/internal/store -run '^$$' -bench .
	go run ./bench -postgres '$(TOOLGATE_TEST_POSTGRES)'

# Kills a server 100 times, runs the host's tests with their plugins in workers, and each fuzz target for FUZZTIME.
soak:
	TOOLGATE_TEST_KILLS=100 go test -v -count 1 -timeout 30m ./host/cli -run KilledAtRandom
	TOOLGATE_TEST_WORKERS=1 go test -timeout 30m ./host
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' capabilities host); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			echo "$$target"; go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

clean:
	rm -rf bin dist
