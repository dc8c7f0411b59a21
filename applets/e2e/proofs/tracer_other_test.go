//go:build !linux || !(amd64 || arm64)

package proofs

import "errors"

func (p *process) trace(func(step) fate) error { return errors.ErrUnsupported }
