package cli

import (
	"slices"
	"testing"
	"time"
)

func TestWidthAndClip(t *testing.T) {
	for text, want := range map[string]int{"abc": 3, "é": 1, "e\u0301": 1, "洞窟": 4, "한글": 4, "🙂": 2, "👍🏽": 2, "👩\u200d💻": 2, "Пещера": 6, "ｱ": 1} {
		if got := Width(text); got != want {
			t.Errorf("%q is %d wide, want %d", text, got, want)
		}
	}
	for text, want := range map[string]string{"abcd": "abcd", "abcde": "abc…", "洞窟洞": "洞…", "a洞窟": "a洞…"} {
		if got := Clip(text, 4); got != want {
			t.Errorf("%q clips to %q, want %q", text, got, want)
		}
	}
}

func TestAge(t *testing.T) {
	for d, want := range map[time.Duration]string{-time.Second: "0ms", 999 * time.Millisecond: "999ms", 9990 * time.Millisecond: "9.9s",
		59 * time.Second: "59s", 61 * time.Second: "1m01s", 3*time.Hour + 5*time.Minute: "3h05m", 50 * time.Hour: "2d02h"} {
		if got := Age(d); got != want {
			t.Errorf("%v: got %s, want %s", d, got, want)
		}
	}
}

func TestOptionsStandAnywhere(t *testing.T) {
	for _, args := range [][]string{{"--json", "a", "-"}, {"a", "--json", "-"}, {"a", "-", "--json"}, {"--json", "--", "a", "-"}} {
		flags := (&Env{Args: args}).Flags()
		asJSON := flags.Bool("json", false, "")
		if operands, err := flags.Operands(2, 2); err != nil || !*asJSON || !slices.Equal(operands, []string{"a", "-"}) {
			t.Errorf("%q: got %q, %v, %v", args, operands, *asJSON, err)
		}
	}
}
