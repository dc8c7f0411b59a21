package protocol

import (
	"fmt"
	"strconv"
	"strings"
)

// Usage is what a client has said that some work cost.
type Usage struct {
	InputTokens  int64   `json:"input_tokens,omitempty"` // with those that were cached
	OutputTokens int64   `json:"output_tokens,omitempty"`
	CostUSD      float64 `json:"cost_usd,omitempty"`
}

// Add adds another's figures.
func (u *Usage) Add(more Usage) {
	u.InputTokens += more.InputTokens
	u.OutputTokens += more.OutputTokens
	u.CostUSD += more.CostUSD
}

// Tokens counts them all.
func (u Usage) Tokens() int64 { return u.InputTokens + u.OutputTokens }

// An Amount is a budget, in dollars or in tokens. The zero value is no limit.
type Amount struct {
	Value     float64
	IsDollars bool
}

// ParseAmount reads one such as $20, $0.50, 30M or 500K.
func ParseAmount(text string) (Amount, error) {
	number, isDollars := strings.CutPrefix(strings.ToUpper(text), "$")
	unit := 1.0
	if !isDollars {
		unit = map[string]float64{"K": 1e3, "M": 1e6, "B": 1e9}[number[max(0, len(number)-1):]]
		number = number[:max(0, len(number)-1)]
	}
	value, _ := strconv.ParseFloat(number, 64) // 0 if it is no number
	if value*unit <= 0 || strings.Trim(number, "0123456789.") != "" {
		return Amount{}, fmt.Errorf("%s is no amount; write dollars as $20, or tokens as 30M or 500K", Quote(text))
	}
	return Amount{value * unit, isDollars}, nil
}

// Of returns some usage in the amount's own unit.
func (a Amount) Of(u Usage) Amount {
	if a.IsDollars {
		return Amount{u.CostUSD, true}
	}
	return Amount{Value: float64(u.Tokens())}
}

// IsSpent reports whether the amount is a limit, and some usage has reached it.
func (a Amount) IsSpent(u Usage) bool { return a.Value > 0 && a.Of(u).Value >= a.Value }

// Less returns what is left of an amount that is not spent.
func (a Amount) Less(u Usage) Amount { return Amount{max(0, a.Value-a.Of(u).Value), a.IsDollars} }

func (a Amount) String() string {
	switch {
	case a.IsDollars:
		return fmt.Sprintf("$%.2f", a.Value)
	case a.Value >= 1e6:
		return fmt.Sprintf("%.1fM tokens", a.Value/1e6)
	}
	return fmt.Sprintf("%.1fK tokens", a.Value/1e3)
}
