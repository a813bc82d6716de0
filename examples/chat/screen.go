package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strings"

	"github.com/streambed/streambed"
)

// A screen is what a user's browser would keep: the reply so far, and where it has read to.
type screen struct {
	out     *bufio.Writer
	midLine bool
	// held is the notes that wait for the end of a line of the reply.
	held bytes.Buffer

	reply strings.Builder
	// author is the reply's producer. A notice can be of another's records.
	author string
	cursor streambed.Cursor
}

// show handles one record, and reports any write that has failed so far.
func (s *screen) show(e event) error {
	s.cursor = e.Cursor
	switch {
	case e.Kind == streambed.Superseded && e.Producer == s.author:
		s.reply.Reset()
		s.note("Superseded: attempt %d of the activity replaces the text above.\n", e.Attempt)
	case e.Kind == streambed.Aborted:
		s.note("Aborted: the activity's outcome is %q, so the reply is unfinished.", e.Outcome)
	case e.Topic == Decisions.Name():
		fmt.Fprintf(&s.held, ">> The workflow decides: %s.\n", e.Text)
	case e.Kind == streambed.Data:
		s.author = e.Producer
		s.reply.WriteString(e.Text)
		s.midLine = !strings.HasSuffix(e.Text, "\n")
		_, _ = s.out.WriteString(e.Text)
	}
	if !s.midLine {
		_, _ = s.held.WriteTo(s.out)
	}
	return s.out.Flush()
}

// note prints, at once, a line that is not part of the reply.
func (s *screen) note(format string, args ...any) {
	if s.midLine {
		_ = s.out.WriteByte('\n')
	}
	s.midLine = false
	_, _ = s.held.WriteTo(s.out)
	_, _ = fmt.Fprintf(s.out, ">> "+format+"\n", args...)
	_ = s.out.Flush()
}
