package clients

import (
	"testing"
	"time"
)

func TestWhenALimitEnds(t *testing.T) {
	now := time.Date(2030, 12, 30, 22, 10, 30, 0, time.UTC)
	for message, want := range map[string]string{
		"You've hit your 5-hour limit · resets 11:15pm (UTC)": "2030-12-30 23:15",
		"resets 3am (UTC)":              "2030-12-31 03:00",
		"resets 10:10pm (UTC)":          "2030-12-30 22:10",
		"resets Jan 2, 6pm (UTC)":       "2031-01-02 18:00",
		"resets Jan 2 at 6:30pm (UTC)":  "2031-01-02 18:30",
		"resets Jan 3rd, 2031 6:05 AM.": "2031-01-03 06:05",
		"resets 11:20 PM.":              "2030-12-30 23:20",
		"Your credit is used up":        "0001-01-01 00:00",
	} {
		if got := resetAfter("resets ", message, now).Format("2006-01-02 15:04"); got != want {
			t.Errorf("%q gave %s", message, got)
		}
	}
}
