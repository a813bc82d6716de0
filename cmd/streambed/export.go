package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed/internal/savedtext"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// maxHistoryBytes leaves room for indented JSON of the 50 MB that a server allows by default.
const maxHistoryBytes = 256 << 20

type exportedJSON struct {
	File  string `json:"file"`
	Bytes int    `json:"bytes"`
}

func exportCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export HISTORY",
		Short: "Save the records that a workflow's History read, to replay it with no store",
		Long: `Save the records that a workflow's History read, to replay it with no store.

HISTORY is a file from 'temporal workflow show -o json', or - for standard input.
Give the export to provider.FromExport. To save a whole stream, use 'tail --all'.`,
		Example: `  temporal workflow show -w chat-42 -o json > history.json
  streambed export history.json -o history.export.json`,
		Args: oneArgument("the History's file, or - for standard input"),
	}
	output := cmd.Flags().StringP("output", "o", "", "write to this new `file`, not standard output")
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, args []string) error {
		var history *historypb.History
		err := interruptible(ctx, func() (err error) {
			history, err = readHistory(args[0])
			return err
		})
		if err != nil {
			return err
		}
		var export bytes.Buffer
		streams := provider.New(store)
		err = c.withProgress(func() string { return "Exporting" }, func() error { return streams.Export(ctx, &export, history) })
		if err = errors.Join(err, streams.Close()); err != nil {
			return err
		}
		if *output == "" {
			c.linef("%s", bytes.TrimSpace(export.Bytes()))
			return nil
		}
		if err := writeNewFile(*output, export.Bytes()); err != nil {
			return err
		}
		c.result(exportedJSON{*output, export.Len()}, "Wrote %s to %s.", size(int64(export.Len())), shellWord(*output))
		return nil
	})
}

func readHistory(path string) (*historypb.History, error) {
	in, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer in.close()
	text, err := savedtext.ReadAll(in.file, maxHistoryBytes)
	var history *historypb.History
	if err == nil {
		history, err = client.HistoryFromJSON(bytes.NewReader(text), client.HistoryJSONOptions{})
	}
	if err == nil {
		err = checkEvents(history.GetEvents())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a History as 'temporal workflow show -o json' writes it: %w", in.name, err)
	}
	return history, nil
}

// checkEvents refuses events that are missing or were not understood. The parser passes
// over unknown fields, so the signals that say what the run read would seem absent.
func checkEvents(events []*historypb.HistoryEvent) error {
	if len(events) == 0 || events[0].GetWorkflowExecutionStartedEventAttributes() == nil {
		return errors.New("its events do not begin with WorkflowExecutionStarted")
	}
	for i, event := range events {
		if event.GetEventId() != int64(i+1) {
			return fmt.Errorf("it has event %d where event %d should be", event.GetEventId(), i+1)
		}
		signaled := event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
		if signaled && event.GetWorkflowExecutionSignaledEventAttributes().GetSignalName() == "" {
			return fmt.Errorf("event %d is a signal whose name cannot be read", i+1)
		}
	}
	return nil
}

func writeNewFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or name another file", shellWord(path))
	} else if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
