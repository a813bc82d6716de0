package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	redrawEvery = 500 * time.Millisecond
	// logEvery paces progress that goes to a file or a pipe, where each report is a line.
	logEvery = 10 * time.Second
)

// withProgress runs work, and reports its status on standard error for as long as it takes.
func (c *console) withProgress(status func() string, work func() error) error {
	terminal, every := isTerminal(os.Stderr), logEvery
	if terminal {
		every = redrawEvery
	}
	began, ticker, done := time.Now(), time.NewTicker(every), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-ticker.C:
				c.report(fmt.Sprintf("%s (%v)", status(), time.Since(began).Truncate(time.Second)), terminal)
			case <-done:
				_, _ = c.Write(nil)
				return
			}
		}
	})
	defer reporter.Wait()
	defer close(done)
	return work()
}

func (c *console) report(line string, inPlace bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.erase(); inPlace {
		c.drawn, _ = fmt.Fprint(os.Stderr, line)
	} else {
		fmt.Fprintln(os.Stderr, line)
	}
}
