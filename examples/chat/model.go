package main

import (
	"context"
	"iter"
	"os"
	"time"

	"go.temporal.io/sdk/activity"
)

const (
	// Texts up to pacedBytes come at a speed for watching, and longer ones as fast as they can.
	pacedBytes     = 4 << 10
	wordPause      = 15 * time.Millisecond
	paragraphPause = 150 * time.Millisecond
)

// askModel stands in for a language model. Its prompt is the path of a file, which it recites.
func askModel(ctx context.Context, path string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		text, err := os.ReadFile(path)
		if err != nil {
			yield("", err)
			return
		}
		doomed, said := activity.GetInfo(ctx).Attempt == 1, 0
		for token := range splitWords(string(text)) {
			if !yield(token, nil) {
				return
			}
			if said += len(token); doomed && said > len(text)*3/4 {
				yield("", awaitKill(ctx))
				return
			}
			if len(text) <= pacedBytes {
				time.Sleep(wordPause)
				if endsParagraph(token) {
					time.Sleep(paragraphPause)
				}
			}
		}
	}
}

// awaitKill keeps a first attempt from finishing before a slower reader is half way.
func awaitKill(ctx context.Context) error {
	for ctx.Err() == nil {
		activity.RecordHeartbeat(ctx)
		time.Sleep(wordPause)
	}
	return ctx.Err()
}
