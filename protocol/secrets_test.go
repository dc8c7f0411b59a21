package protocol

import (
	"slices"
	"strings"
	"testing"
)

func TestASecretIsBlankedHoweverItIsSplit(t *testing.T) {
	const text = "a made-up-made-up-key, made-up-made-up-made-up-key and made-up"
	for size := 1; size <= len(text); size++ {
		var out strings.Builder
		b := &Blanker{Secrets: Secrets{"made-up-made-up-key"}, To: &out}
		for part := range slices.Chunk([]byte(text), size) {
			b.Write(part)
		}
		b.Flush()
		if out.String() != "a [secret], made-up-[secret] and made-up" {
			t.Fatalf("in writes of %d: %q", size, out.String())
		}
	}
}
