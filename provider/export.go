package provider

import (
	"context"
	"fmt"
	"io"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/export"
)

// Export writes, as one file, the range of its stream that a History was shown,
// on every topic. Kept beside the History, it lets [FromExport] replay it with no
// store. Bodies stay as the codec left them.
func (p *Provider) Export(ctx context.Context, w io.Writer, history *historypb.History) error {
	if p.invalid != nil {
		return p.invalid
	}
	return export.Write(ctx, p.process, w, history)
}

// FromExport returns a plugin for a WorkflowReplayer that needs no store. It reads
// a file that [Provider.Export] wrote, of at most 1 GiB. A History that only publishes,
// or reads only with [Topic.RecordedReader], needs no file either: pass nil.
func FromExport(file io.Reader, options ...Option) (worker.Plugin, error) {
	source := export.Empty()
	if file != nil {
		var err error
		if source, err = export.Read(file); err != nil {
			return nil, err
		}
	}
	p := New(nil, options...)
	p.source, p.invalid = source, nil
	return replayOnly{Plugin: p}, nil
}

// replayOnly hides the provider's other uses, which need a store.
type replayOnly struct{ worker.Plugin }

func (replayOnly) StartWorker(context.Context, worker.PluginStartWorkerOptions, func(context.Context, worker.PluginStartWorkerOptions) error) error {
	return fmt.Errorf("%w: the plugin from FromExport is for a WorkflowReplayer, not a worker", streambed.ErrInvalid)
}
