//go:build node

package nodetest

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

func TestBrowsersAndClients(t *testing.T) {
	_, url := serve(t, "", anyone, web.Options{Console: true})
	require.Equal(t, 8, vitest(t, "clients.test.js", "", "STREAMBED_URL="+url))
}

func TestClientsThatComeBeforeTheirWorkflow(t *testing.T) {
	var store streambed.Store
	// A request for the stream start/ID stands for running the workflow ID.
	store, url := serve(t, "", func(r *http.Request, name streambed.Name, _ web.Action) error {
		id, starts := strings.CutPrefix(name.ID, "start/")
		if !starts {
			return nil
		}
		name = streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: id, Run: "first"}
		info, err := store.Create(r.Context(), name, streambed.CreateOptions{})
		if err == nil {
			_, err = streambed.NewProducer(store, info.ID, streambed.ProducerOptions{}).Append(r.Context(), streambed.Entry{Body: []byte(`"hello"`)})
		}
		return errors.Join(err, store.CloseStream(r.Context(), info.ID, streambed.Completed))
	}, web.Options{Console: true, LongPollTimeout: 100 * time.Millisecond})
	require.Equal(t, 3, vitest(t, "early.test.js", "", "STREAMBED_URL="+url))
}
