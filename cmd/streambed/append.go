package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

type appender struct {
	*console
	stream          *selector
	format          lineFormat
	topic, producer string
}

type appendedJSON struct {
	namedJSON
	Producer string           `json:"producer"`
	Appended int64            `json:"appended"`
	Repeated int64            `json:"repeated"`
	Cursor   streambed.Cursor `json:"cursor,omitzero"`
}

func appendCommand(c *console) *cobra.Command {
	a := &appender{console: c}
	cmd := &cobra.Command{
		Use:   "append [NAME] [FILE...]",
		Short: "Append JSON values or lines of text to a stream",
		Long: `Append a record for each JSON value in the files, or in standard input.

The values may be indented, or one on each line. As over HTTP, an array makes a
record of each element, unless --keep-arrays is given. With --text, each line
that is not blank makes a record, as a string.

Typed topics read the records as values of the default converter; no codec is
applied. A standalone stream is made if there is none.

Files are checked first, so one with a bad line writes nothing. A pipe is written
as it comes, up to a bad line. To finish an append that stopped, give it the same
input and --producer: the records that are already there are not written twice.`,
		Example: `  streambed append orders monday.jsonl tuesday.jsonl
  echo '{"approved":true}' | streambed append -w order-7 --topic decisions
  journalctl -f | streambed append logs --text`,
	}
	flags := cmd.Flags()
	flags.StringVarP(&a.topic, "topic", "t", streambed.DefaultTopic, "the records' `topic`")
	flags.BoolVar(&a.format.text, "text", false, "take each line as a string, not as JSON")
	flags.BoolVar(&a.format.keepBlank, "keep-blank", false, "with --text, make records of blank lines too")
	flags.BoolVar(&a.format.keepArrays, "keep-arrays", false, "make one record of an array, not one of each element")
	flags.StringVar(&a.producer, "producer", "", "an `id` for this input, so that appending it again adds only what is missing")
	a.stream = addSelector(cmd, true)
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if a.format.keepBlank && !a.format.text {
			return errors.New("--keep-blank needs --text, since a blank line is not JSON")
		}
		if a.format.keepArrays && a.format.text {
			return errors.New("--keep-arrays cannot go with --text, which reads no JSON")
		}
		err := streambed.ValidateName("topic", a.topic)
		if err == nil && a.producer != "" {
			err = streambed.ValidateName("producer", a.producer)
		}
		return err
	})
	return c.onStore(cmd, a.run)
}

func (a *appender) run(ctx context.Context, store protocol.Store, args []string) error {
	paths := a.stream.rest(args)
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	info, err := a.stream.resolve(ctx, a.console, store)
	media, _, _ := mime.ParseMediaType(info.ContentType) // A bad parameter leaves the type good.
	a.format.raw = info.ContentType != "" && media != "application/json"
	absent := codeOf(err) == exitNotFound && a.stream.standalone != ""
	if absent {
		err = a.mayCreate(ctx, store, paths)
	}
	if err == nil {
		err = a.withProgress(func() string { return "Checking the input" }, func() error { return a.check(ctx, paths) })
	}
	if err == nil && absent {
		if info, err = store.Create(ctx, a.stream.name(), streambed.CreateOptions{}); err == nil {
			a.notef("Made %s.", subject(info.Name))
		}
	}
	if err == nil && info.Closed != "" {
		err = fmt.Errorf("%s is closed (%s), and takes no more records", subject(info.Name), info.Closed)
	}
	if err != nil {
		return fmt.Errorf("%w\nNothing was written.", err) //nolint:staticcheck // A line of its own, for people.
	}
	return a.write(ctx, store, &info, paths)
}

// mayCreate refuses to make a stream whose name was more likely meant as something else.
func (a *appender) mayCreate(ctx context.Context, store protocol.Store, paths []string) error {
	name := a.stream.name()
	if other, found, err := similar(ctx, store, name); err != nil {
		return fmt.Errorf("looking for other streams with this id: %w", err)
	} else if found && other.Owner != streambed.OwnerNone {
		return missing(ctx, store, name)
	}
	// The file is not being read, unless it is named again or may be on standard input.
	stdin, err := os.Stdin.Stat()
	fed := slices.Contains(paths, name.ID) || (slices.Contains(paths, "-") && err == nil && stdin.Mode()&os.ModeCharDevice == 0)
	if file, err := os.Stat(name.ID); err == nil && file.Mode().IsRegular() && !fed {
		return exitUsage.errorf("%s is a file; put the stream's name before it", shellWord(name.ID))
	}
	return nil
}

// check reads the inputs that can be read twice.
func (a *appender) check(ctx context.Context, paths []string) error {
	for _, path := range paths {
		stat, err := os.Stdin.Stat()
		if path != "-" {
			stat, err = os.Stat(path)
		}
		switch {
		case err != nil:
		case stat.IsDir():
			err = fmt.Errorf("%s is a directory; name the files in it", shellWord(path))
		case stat.Mode().IsRegular():
			err = a.checkFile(ctx, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *appender) checkFile(ctx context.Context, path string) error {
	in, err := openInput(path)
	if err != nil {
		return err
	}
	defer in.close()
	start, err := in.file.Seek(0, io.SeekCurrent)
	if err == nil {
		err = a.format.read(in.name, in.file, func(place, []byte) error { return context.Cause(ctx) })
	}
	if err == nil {
		_, err = in.file.Seek(start, io.SeekStart)
	}
	return err
}
