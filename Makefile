PREFIX ?= $(HOME)/.local
# The build id must stay: a Mac binary's UUID is made from it, and macOS 26 runs none without one.
BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags='-s -w'
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# Each slow test has a build tag, which keeps it out of `go test ./...`. They need Linux.
SLOW = full,powercut,soak,clients,machines
PROVE = go test ./applets/e2e/proofs -count=1 -v -timeout 1h

.PHONY: build demo test lint install dist bench tools clean
.PHONY: test-full test-race test-powercut soak test-night test-clients test-machines test-arm64 test-asmac test-dist

build:
	@echo "Building bin/swarmbox"
	@$(BUILD) -o bin/swarmbox .

demo: build
	@sh .ci/need git
	bin/swarmbox demo

# The stories and proofs run the very binary that is shipped.
test: tools build
	SWARMBOX_BINARY="$(CURDIR)/bin/swarmbox" go test -count=1 -timeout 30m ./...

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go vet -tags $(SLOW) ./...
	GOOS=linux go vet -tags asmac ./applets/internal/pane
	GOOS=darwin go vet -tags $(SLOW) ./...
	go tool staticcheck -tags $(SLOW) ./...

# By a rename, so that a swarm that is running keeps its binary.
install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	cp bin/swarmbox "$(DESTDIR)$(PREFIX)/bin/.swarmbox.new"
	mv -f "$(DESTDIR)$(PREFIX)/bin/.swarmbox.new" "$(DESTDIR)$(PREFIX)/bin/swarmbox"
	"$(DESTDIR)$(PREFIX)/bin/swarmbox" install "$(DESTDIR)$(PREFIX)/bin"

dist:
	BUILD="$(BUILD)" PLATFORMS="$(PLATFORMS)" sh .ci/dist

test-dist: tools dist
	sh .ci/test-dist

# BENCH picks rows by a regular expression; RALPH_TUI is the path of the peer, and PROJECT that of a real project.
bench: tools build
	@sh .ci/need strace bwrap=bubblewrap
	go run ./applets/e2e/bench bin/swarmbox "$$BENCH"

test-full: tools
	$(PROVE) -tags full

test-race: tools
	CGO_ENABLED=1 go build -race -o bin/swarmbox-race .
	SWARMBOX_BINARY="$(CURDIR)/bin/swarmbox-race" $(PROVE) -run Storm
	CGO_ENABLED=1 go test -race -count=1 ./applets/... ./protocol/... ./tmuxcli/...

test-powercut: tools
	$(PROVE) -tags powercut -run PowerCut

soak: tools
	$(PROVE) -tags soak -run Soak

# A backlog of 1,000 tasks, while everything goes wrong. `make test` has a short one.
test-night: tools
	go test ./applets/e2e/night -count=1 -v -timeout 2h -tags soak -run LongNight

test-clients: tools
	applets/e2e/clients/run

test-machines: tools
	@sh .ci/need sshfs sshd=openssh-server ssh=openssh-client ip=iproute2 nft=nftables
	go test -count=1 -tags machines -parallel 4 -timeout 30m ./applets/e2e/machines

# One story needs `up`, which runs the binary again, and that takes binfmt.
test-arm64: tools
	@sh .ci/need qemu-aarch64=qemu-user
	BUILD="$(BUILD)" sh .ci/test-arm64 -run 'TestScripts/(send|receive|deliver)' -skip 'TestScripts/deliver/hung_tmux' .

test-asmac: tools
	BUILD="$(BUILD)" sh .ci/test-asmac

tools:
	@sh .ci/need git tmux ps=procps

clean:
	rm -rf bin dist
