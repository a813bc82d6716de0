package provider

import (
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/takeover"
)

func init() { takeover.Of = func(ctx workflow.Context) takeover.Run { return runOf(ctx) } }

var errAheadOfImport = fmt.Errorf("%w: the workflow published before its import was done, which would move the imported offsets; "+
	"call workflowstreams.Serve before anything that publishes", streambed.ErrInvalid)

func (r *run) Header(key string) *commonpb.Payload { return r.header[key] }

func (r *run) AtReturn(f func(workflow.Context, error)) bool {
	if r.atReturn != nil {
		return false
	}
	r.atReturn = f
	return true
}

func (r *run) Import(ctx workflow.Context, offsets streambed.Range, publish func() error) {
	if len(r.outbox.entries) > 0 {
		r.fail(errAheadOfImport)
	}
	if !workflow.IsReplaying(ctx) {
		r.outbox.imports = offsets
		r.effected()
	}
	r.outbox.importer = ctx
	if err := publish(); err != nil {
		r.fail(err)
	}
	r.outbox.importer = nil
}

func (r *run) Yield(ctx workflow.Context) { letOthersRun(ctx) }

func (r *run) Unhurried(ctx workflow.Context, f func()) { unhurried(ctx, f) }
