//go:build clients && linux

package clients_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// A turn is what a client sent to its model, whatever the API.
type turn struct {
	said    string   // the newest message that is not a tool's result
	results []string // of the tool calls since then
	tools   []string // the names on offer
	request string   // all of it, as JSON
}

// A reply is the model's next move: a tool call if tool is set, else text.
type reply struct {
	tool  string
	input map[string]any
	text  string // in place of the usual answer

	status                      int  // if set, the API fails: with 401, 429 for a usage limit, or 529
	overflows, refuses, overage bool // the context is too long; the model declines; paid usage has begun

	tokens int // how full the context is said to be

	thinking <-chan struct{} // if set, nothing is sent until it closes
	talking  <-chan struct{} // if set, the text stalls midway until it closes
}

// A mock speaks enough of four model APIs for the clients to work against it.
type mock struct {
	answer func(turn) reply
	calls  atomic.Int64
}

type object = map[string]any

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	raw, _ := io.ReadAll(r.Body)
	var body object
	if json.Unmarshal(raw, &body) != nil {
		http.NotFound(w, r)
		return
	}
	var read func(object) turn
	var write func(stream, reply)
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		read, write = readAnthropic, writeAnthropic
	case strings.HasSuffix(path, "/responses"):
		read, write = readResponses, writeResponses
	case strings.HasSuffix(path, "/chat/completions"):
		read, write = readChat, writeChat
	case strings.HasSuffix(path, ":streamGenerateContent"):
		read, write = readGemini, writeGemini
	default:
		http.NotFound(w, r)
		return
	}
	t := read(body)
	t.request = string(raw)
	var next reply
	// Requests without tools are a client's own, for a title or a summary.
	if len(t.tools) > 0 {
		next = m.answer(t)
	}
	if next.overflows {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		io.WriteString(w, encode(object{"type": "error", "error": object{"type": "invalid_request_error",
			"code": "context_length_exceeded", "message": "prompt is too long: 1200000 tokens > 1000000 maximum"}}))
		return
	}
	if next.overage {
		for name, value := range map[string]string{"status": "rejected", "representative-claim": "five_hour",
			"overage-status": "allowed", "reset": fmt.Sprint(limitEnds.Unix())} {
			w.Header().Set("anthropic-ratelimit-unified-"+name, value)
		}
	}
	if next.status != 0 {
		fail(w, r.URL.Path, next.status)
		return
	}
	if next.thinking != nil {
		select {
		case <-next.thinking:
		case <-r.Context().Done():
			return
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	write(stream{r.Context(), w, fmt.Sprintf("call_%d", m.calls.Add(1))}, next)
}

// limitEnds is when the mock's usage limit is reset.
var limitEnds = time.Now().Add(3 * time.Hour).Truncate(time.Minute)

// fail answers as the API at that path does.
func fail(w http.ResponseWriter, path string, status int) {
	kind := map[int]string{400: "invalid_request_error", 422: "marmalade_error", 401: "authentication_error",
		429: "rate_limit_error", 529: "overloaded_error"}[status]
	cause := object{"type": kind, "message": "The mock says " + kind}
	anthropic := strings.HasSuffix(path, "/messages")
	switch {
	case status == 429 && anthropic:
		w.Header().Set("anthropic-ratelimit-unified-status", "rejected")
		w.Header().Set("anthropic-ratelimit-unified-representative-claim", "five_hour")
		w.Header().Set("anthropic-ratelimit-unified-reset", fmt.Sprint(limitEnds.Unix()))
	case status == 429:
		cause["type"], cause["resets_at"] = "usage_limit_reached", limitEnds.Unix()
	case status == 529 && !anthropic:
		status, cause["code"] = 503, "server_is_overloaded"
	}
	if strings.Contains(path, ":stream") {
		cause["code"] = status
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	io.WriteString(w, encode(object{"type": "error", "error": cause}))
}

// A stream is one answer in server-sent events.
type stream struct {
	ctx context.Context
	w   http.ResponseWriter
	id  string
}

func (s stream) send(event object) {
	if name, ok := event["type"]; ok {
		fmt.Fprintf(s.w, "event: %s\n", name)
	}
	fmt.Fprintf(s.w, "data: %s\n\n", encode(event))
	s.w.(http.Flusher).Flush()
}

// talk sends the reply's text piece by piece, and returns all of it.
func (s stream) talk(r reply, send func(piece string)) string {
	piece := cmp.Or(r.text, "Nothing to add.\n\n")
	send(piece)
	// A model may stall midway, and the screen then stands still while it is busy.
	if r.talking != nil {
		send(piece)
		select {
		case <-r.talking:
		case <-s.ctx.Done():
		}
		return piece + piece
	}
	return piece
}

func encode(v any) string {
	text, _ := json.Marshal(v) // only ever maps, slices and strings
	return string(text)
}

// objects returns the objects in a JSON array.
func objects(v any) []object {
	list, _ := v.([]any)
	var found []object
	for _, item := range list {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

// text returns a JSON string, or the text fields of an array of parts.
func text(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	var parts []string
	for _, part := range objects(v) {
		if s, ok := part["text"].(string); ok {
			parts = append(parts, s)
		}
	}
	return strings.Join(parts, "\n")
}

// hear starts the turn afresh at a message from the user.
func (t *turn) hear(said string) {
	if said != "" {
		t.said, t.results = said, nil
	}
}
