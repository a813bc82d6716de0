package main

import (
	"errors"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/move"
	"github.com/streambed/streambed/remote"
)

// An exitCode tells a script what went wrong. The help and docs/cli.md list them.
type exitCode int

const (
	exitDone exitCode = iota
	exitFailed
	exitUsage
	exitNotFound
	exitRefused
	exitDamaged
	exitUnavailable
	exitDenied
	exitInterrupted exitCode = 130
)

type exitError struct {
	error
	code exitCode
}

func (e *exitError) Unwrap() error { return e.error }

func (code exitCode) errorf(format string, args ...any) error {
	return &exitError{fmt.Errorf(format, args...), code}
}

func codeOf(err error) exitCode {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	switch {
	case errors.Is(err, streambed.ErrNotFound):
		return exitNotFound
	case isDamage(err), errors.Is(err, engine.ErrDamaged):
		return exitDamaged
	case errors.Is(err, engine.ErrLocked), errors.Is(err, streambed.ErrStoreFailed), errors.Is(err, streambed.ErrStoreClosed), errors.Is(err, remote.ErrOtherStore),
		errors.Is(err, move.ErrLeft), errors.Is(err, move.ErrUnfinished):
		return exitUnavailable
	case errors.Is(err, remote.ErrDenied):
		return exitDenied
	}
	return exitFailed
}

func isDamage(err error) bool { return errors.As(err, new(*streambed.CorruptError)) }
