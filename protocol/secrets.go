package protocol

import (
	"io"
	"strings"
)

// Secrets are values of the person's, such as keys, that agents are given and nothing may record.
type Secrets []string

// ShortestSecret is in bytes. A shorter value, such as "production", is more often a word than a key.
const ShortestSecret = 16

// Blank replaces each secret in a text.
func (s Secrets) Blank(text string) string {
	for _, value := range s {
		text = strings.ReplaceAll(text, value, "[secret]")
	}
	return text
}

// A Blanker is Blank for a stream, in which a secret may be split between two writes.
type Blanker struct {
	Secrets
	To   io.Writer
	held string // the end of what was written, which may be the start of a secret
}

func (b *Blanker) Write(data []byte) (int, error) {
	text := b.Blank(b.held + string(data))
	cut := len(text)
	for _, value := range b.Secrets {
		for at := max(0, len(text)-len(value)); at < cut; at++ {
			if strings.HasPrefix(value, text[at:]) {
				cut = at
			}
		}
	}
	b.held = text[cut:]
	_, err := io.WriteString(b.To, text[:cut])
	return len(data), err
}

// Flush ends the stream.
func (b *Blanker) Flush() error {
	_, err := io.WriteString(b.To, b.held)
	b.held = ""
	return err
}
