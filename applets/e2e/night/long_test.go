//go:build soak

package night

import "testing"

func TestLongNight(t *testing.T) { newNight(t, max(*tasks, 1000)).run() }
