package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

func ExampleTopic_Producer() {
	// The first attempt fails half way.
	model := func(ctx context.Context) error {
		p, err := Words.Producer(ctx)
		if err != nil {
			return err
		}
		if activity.GetInfo(ctx).Attempt == 1 {
			_, err := p.Append(ctx, "good")
			return errors.Join(err, errors.New("the model hung up"))
		}
		return errors.Join(p.Send(ctx, "hello"), p.Send(ctx, "world"))
	}
	chat := func(ctx workflow.Context) error {
		return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), model).Get(ctx, nil)
	}

	ctx := context.Background()
	streams, c, stop := startWorker(chat, model) // as in the package's example
	defer stop()
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "example"}, chat)
	must(err)

	var shown []provider.Record[string]
	for word, err := range Words.Subscribe(ctx, streams.Workflow(run.GetID())) {
		must(err)
		switch word.Kind {
		case streambed.Data:
			shown = append(shown, word)
		case streambed.Superseded:
			shown = slices.DeleteFunc(shown, word.Supersedes)
		}
	}
	for _, word := range shown {
		fmt.Println(word.Offset, word.Value)
	}
	// Output:
	// 1 hello
	// 2 world
}

func ExampleTopic_Subscribe() {
	ctx := context.Background()
	streams, _, stop := startWorker(Listen) // as in the package's example
	defer stop()
	news := streams.Standalone("news")
	must(news.Create(ctx, streambed.Policy{MaxRecords: 100}))
	p, err := Words.ProducerOn(ctx, news, streambed.ProducerOptions{})
	must(err)
	cursor, err := p.Append(ctx, "seen")
	must(err)
	_, err = p.Append(ctx, "new", "newer")
	must(err)
	must(news.Close(ctx))

	// The loop waits for records, and ends because the stream has closed.
	for word, err := range Words.Subscribe(ctx, news, streambed.After(cursor)) {
		must(err)
		fmt.Println(word.Value)
	}
	// Output:
	// new
	// newer
}

func ExampleProvider_Handler() {
	ctx := context.Background()
	streams, c, stop := startWorker(Listen, Speak) // as in the package's example
	defer stop()
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "public", TaskQueue: "example"}, Listen)
	must(err)
	must(run.Get(ctx, nil))

	handler, err := streams.Handler(func(_ *http.Request, stream streambed.Name, action web.Action) error {
		if action == web.Read && stream.Owner == streambed.OwnerWorkflow && stream.ID == "public" {
			return nil
		}
		return web.ErrForbidden
	}, web.Options{})
	must(err)
	defer handler.Close()

	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/v1/workflow/public?topic=words&offset=-1", nil))
	var records []struct{ Kind, Value string }
	must(json.NewDecoder(response.Body).Decode(&records))
	fmt.Println(records)
	// Output: [{data hello} {data world}]
}

// Any store will do, such as one from remote.Dial or postgres.Open.
func ExampleNew() {
	dir, err := os.MkdirTemp("", "streams")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	store, err := engine.Open(dir, engine.Options{MemoryBytes: 32 << 20})
	must(err)
	defer func() { must(store.Close()) }()

	streams := provider.New(store, provider.KeepStreams())
	defer func() { must(streams.Close()) }()
	fmt.Println(streams.Store().ID() == store.ID())
	// Output: true
}
