PREFIX ?= $(HOME)/.local
VERSION := $(shell cat VERSION)
BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags='-s -w -buildid='
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build demo test lint install tools clean

build:
	$(BUILD) -o bin/swarmbox .

demo: tools build
	bin/swarmbox demo

test: tools
	go test ./...

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go vet $(PACKAGES)
	go tool staticcheck $(PACKAGES)

# Go's ./... leaves out testdata, where the proofs that need more than git and tmux live.
PACKAGES = ./... $(sort $(dir $(shell find ./testdata -name '*.go')))

# By a rename, so that a swarm that is running keeps its binary.
install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	cp bin/swarmbox "$(DESTDIR)$(PREFIX)/bin/.swarmbox.new"
	mv -f "$(DESTDIR)$(PREFIX)/bin/.swarmbox.new" "$(DESTDIR)$(PREFIX)/bin/swarmbox"
	"$(DESTDIR)$(PREFIX)/bin/swarmbox" install "$(DESTDIR)$(PREFIX)/bin"

tools:
	@sh .ci/need git tmux

clean:
	rm -rf bin dist
