package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

type tailer struct {
	printer
	req    streambed.ReadRequest
	follow bool
	// printed is the cursor after all that has been printed.
	printed streambed.Cursor
	found   bool
}

func tailCommand(c *console) *cobra.Command {
	t := &tailer{printer: printer{console: c, terminal: isTerminal(os.Stdout)}}
	cmd := &cobra.Command{
		Use:   "tail [NAME]",
		Short: "Print a stream's records, and follow it",
		Long: `Print a stream's last 10 records, or those from a given place, with the offset,
time and topic of each. With -f it goes on until the stream closes.

--values and --text print what append reads, and put notices on standard error.

Values pass through a codec server if --codec-endpoint, TEMPORAL_CODEC_ENDPOINT or the
profile in temporal.toml names one. Otherwise an encrypted record shows only its size.`,
		Example: `  streambed tail orders -n 100
  streambed tail -f -w chat-42 --topic tokens
  streambed tail -w chat-42 --codec-endpoint http://localhost:8081
  streambed tail orders --all --values > orders.jsonl
  streambed tail orders --after "$CURSOR" --json`,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&t.follow, "follow", "f", false, "wait for new records")
	last := addCountFlag(cmd, "lines", "n", 10, "start at the last `N` records")
	all := flags.Bool("all", false, "start at the oldest record")
	from := addCountFlag(cmd, "from", "", 0, "start at this `offset`")
	var after streambed.Cursor
	flags.TextVar(&after, "after", after, "start after this `cursor`, from --json or describe")
	flags.StringArrayVarP(&t.req.Topics, "topic", "t", nil, "only this `topic`; repeat it for more")
	skip := flags.Bool("skip-truncated", false, "go on past records that were truncated, with a notice")
	standing := flags.Bool("skip-superseded", false, "leave out the records that a retry or a reset has already replaced")
	flags.BoolVar(&t.values, "values", false, "print only each record's value, as JSON")
	flags.BoolVar(&t.text, "text", false, "print only each record's value, and a string without quotes")
	t.codec.register(cmd)
	c.onStream(cmd, t.run)
	cmd.MarkFlagsMutuallyExclusive("lines", "all", "from", "after")
	cmd.MarkFlagsMutuallyExclusive("json", "values", "text")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		switch {
		case *all || flags.Changed("after"):
			t.req.Start = streambed.After(after)
		case flags.Changed("from"):
			t.req.Start = streambed.At(*from)
		default:
			t.req.Start = streambed.Last(*last)
		}
		t.req.Start.Skip, t.req.Start.Standing = *skip, *standing
		return cmp.Or(t.req.Validate(), t.codec.complete())
	})
	return cmd
}

func (t *tailer) run(ctx context.Context, store protocol.Store, info streambed.Info) error {
	t.req.Stream, t.encoder.Stream = info.ID, info.ID
	t.codec.open(ctx, info.Name)
	_, alone := store.(*dirStore)
	wait := t.follow && !alone
	if !wait {
		t.req.AsOf = max(info.End, 1)
	}
	closed, err := t.pages(ctx, store, wait)
	switch {
	case t.follow && errors.Is(ctx.Err(), context.Canceled):
		// This is how a follow is meant to end.
		return nil
	case err != nil:
		return t.explain(err)
	case t.follow && closed == "":
		return exitUsage.errorf("nothing can append while this command has the directory open; to follow, use --server")
	case t.follow:
		t.notef("The stream is closed (%s).", closed)
	case !t.found && !t.json:
		t.notef("No records. 'streambed describe' shows the stream's offsets and topics.")
	}
	return nil
}

// pages prints up to the stream's close if it waits, and else up to where the stream ended when it began.
func (t *tailer) pages(ctx context.Context, store protocol.Store, wait bool) (streambed.Outcome, error) {
	end := int64(-1)
	t.req.Reuse = true
	pages := store.Follow(ctx, t.req)
	if !wait && len(t.req.Topics) > 0 {
		// Follow would not yield a last page that the filter leaves empty, and would wait for ever.
		pages = readPages(ctx, store, t.req)
	}
	for page, err := range pages {
		if err != nil {
			return "", err
		}
		if end < 0 {
			end = page.End
		}
		records := page.Records
		for !wait && len(records) > 0 && isBeyond(&records[len(records)-1], end) {
			records = records[:len(records)-1]
		}
		if err := t.printAll(records); err != nil {
			return "", err
		}
		if t.printed = page.Next; page.Closed != "" || (!wait && (!page.More || page.Next.Offset > end)) {
			return page.Closed, nil
		}
	}
	return "", nil
}

// isBeyond reports whether a record came after the stream had this end. A notice has the offset of the record after it.
func isBeyond(r *streambed.Record, end int64) bool {
	return r.Kind != streambed.Gap && (r.Offset > end || (r.Offset == end && !r.Kind.IsNotice()))
}

// printAll prints records, up to the first that the codec cannot decode.
func (t *tailer) printAll(records []streambed.Record) error {
	records, undecoded := t.codec.decoded(records)
	for i := range records {
		if err := t.print(&records[i]); err != nil {
			return err
		}
		t.found = true
	}
	if undecoded != nil && len(records) > 0 {
		t.printed = records[len(records)-1].Cursor(t.req.Stream)
	}
	return cmp.Or(t.out.Flush(), undecoded)
}

// readPages yields every page up to the stream's end, empty ones too.
func readPages(ctx context.Context, store protocol.Store, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		for {
			page, err := store.Read(ctx, req)
			if !yield(page, err) || !page.More {
				return
			}
			req.Start = req.Start.After(page.Next)
		}
	}
}

func (t *tailer) explain(err error) error {
	switch {
	case errors.As(err, new(*streambed.TruncatedError)):
		return fmt.Errorf("%w; pass --skip-truncated to go on from there", err)
	case errors.Is(err, streambed.ErrForeignCursor):
		return fmt.Errorf("%w; the name may have been used again, and --stream-id %s is the cursor's stream", streambed.ErrForeignCursor, t.req.Start.Cursor.Stream)
	case errors.Is(err, streambed.ErrNotFound):
		return exitNotFound.errorf("the stream was deleted")
	}
	if damage, ok := errors.AsType[*streambed.CorruptError](err); ok && damage.To > 0 {
		return fmt.Errorf("%w\nTo read past the damage, pass --from %d", err, damage.To)
	} else if !ok && !t.printed.IsZero() {
		return fmt.Errorf("%w\nTo go on, pass --after %s", err, t.printed)
	}
	return err
}
