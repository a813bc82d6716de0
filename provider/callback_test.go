package provider_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// hangUp in place of a status drops the connection.
const hangUp = 0

// A hook is a server on loopback that holds each post until the test answers it.
type hook struct {
	*httptest.Server
	posts    chan post
	received atomic.Int32
}

type post struct {
	channel.Notification
	request *http.Request
	status  chan int
}

func newHook(t *testing.T) *hook {
	h := &hook{posts: make(chan post, 100)}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		p := post{request: req, status: make(chan int, 1)}
		must(json.NewDecoder(req.Body).Decode(&p.Notification))
		h.received.Add(1)
		h.posts <- p
		select {
		case status := <-p.status:
			if w.Header().Set("Location", "/elsewhere"); status == hangUp {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(status)
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hook) allowed() option { return withProvider(provider.AllowCallbacks(h.URL)) }

func (h *hook) next(r *rig) (p post) {
	r.t.Helper()
	select {
	case p = <-h.posts:
	case <-r.ctx.Done():
		require.Fail(r.t, "no callback came")
	}
	return p
}

func (h *hook) answer(r *rig, status int) post {
	r.t.Helper()
	p := h.next(r)
	p.status <- status
	return p
}

func (r *rig) register(ref provider.ChannelRef, url string) string {
	r.t.Helper()
	id, err := r.channels().RegisterListener(r.ctx, provider.RegisterListenerRequest{
		Channel: ref, URL: url + "/hook?key=hush", Header: http.Header{"authorization": {"Bearer hush"}}, RequestID: "request",
	})
	require.NoError(r.t, err)
	return id
}

func (r *rig) awaitTold(counter int64) {
	r.t.Helper()
	r.eventually(func() bool { return r.channel("c").Listeners[0].Accepted == counter }, fmt.Sprint("the callback is at ", counter))
}

var callbackTests = channelTests{
	"ACallbackGetsTheLatestWithOneInFlight": func(t *testing.T) {
		hook := newHook(t)
		r := newRig(t, hook.allowed())
		r.notify("c", 1)
		r.notify("c", 2, "latest")
		id := r.register(r.ref("c"), hook.URL)
		require.Equal(t, id, r.register(r.ref("c"), hook.URL))
		first := hook.next(r)
		req := first.request
		require.Equal(t, []string{"POST", "/hook?key=hush", "Bearer hush", "application/json"}, []string{req.Method, req.RequestURI, req.Header.Get("Authorization"), req.Header.Get("Content-Type")})
		require.Equal(t, []any{"c", int64(2), `"latest"`}, []any{first.Channel, first.Counter, string(first.Metadata["note"].Data)})
		// Another process would make the same callback.
		other := newRig(t, hook.allowed(), onStore(r.store))
		for counter := range int64(20) {
			require.Equal(t, 1, other.notify("c", counter+3))
		}
		require.EqualValues(t, 1, hook.received.Load())
		require.NoError(t, other.streams.Close())
		first.status <- 200
		for hook.answer(r, 204).Counter < 22 {
			require.Less(t, int(hook.received.Load()), 4, "the rest fold")
		}
		r.awaitTold(22)
		require.Equal(t, []channel.Listener{{ID: id, URL: hook.URL + "/hook", Accepted: 22}}, r.channel("c").Listeners)

		require.NoError(t, r.channels().UnregisterListener(r.ctx, r.ref("c"), id))
		require.NoError(t, r.channels().UnregisterListener(r.ctx, r.ref("c"), id))
		require.ErrorIs(t, r.channels().UnregisterListener(r.ctx, r.ref("c"), "run/1"), streambed.ErrInvalid)
		require.Zero(t, r.notify("c", 23))
		r.notify("c", 24)
		r.register(r.ref("c"), hook.URL)
		require.EqualValues(t, 24, hook.answer(r, 200).Counter)
	},
	"ACallbackIsRetriedOnlyWhereThatCanHelp": func(t *testing.T) {
		hook := newHook(t)
		logged, err := os.Create(filepath.Join(t.TempDir(), "log"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, logged.Close()) })
		r := newRig(t, hook.allowed(), withClient(func(o *client.Options) {
			o.Logger = log.NewStructuredLogger(slog.New(slog.NewTextHandler(logged, nil)))
		}))
		r.register(r.ref("c"), hook.URL)
		r.notify("c", 1)
		for _, status := range []int{hangUp, 408, 429, 503, 200} {
			require.EqualValues(t, 1, hook.answer(r, status).Counter)
		}
		for i, status := range []int{400, 307} {
			counter := int64(i + 2)
			r.notify("c", counter)
			require.Equal(t, counter, hook.answer(r, status).Counter)
			r.awaitTold(counter)
		}
		require.Equal(t, "status 307", r.channel("c").Listeners[0].LastFailure)
		require.EqualValues(t, 7, hook.received.Load(), "the redirect is not followed")
		text, err := os.ReadFile(logged.Name())
		require.NoError(t, err)
		require.Contains(t, string(text), "status 503")
		require.NotContains(t, fmt.Sprint(string(text), r.channel("c")), "hush")
	},
	"ACallbackIsRetriedAcrossRestarts": func(t *testing.T) {
		hook := newHook(t)
		r := newRig(t, hook.allowed())
		r.register(r.ref("c"), hook.URL)
		r.notify("c", 1)
		hook.answer(r, 500)
		hook.next(r)
		r.close()
		r = newRig(t, hook.allowed(), inDir(r.dir))
		require.Equal(t, "Bearer hush", hook.answer(r, 200).request.Header.Get("Authorization"))
		r.awaitTold(1)
	},
	"ACallbackOutlivesAProcessKilledInFlight": func(t *testing.T) {
		if args := role(); len(args) > 0 {
			r := newRig(t, inDir(args[0]), withProvider(provider.AllowCallbacks(args[1])))
			r.register(r.ref("c"), args[1])
			r.notify("c", 1)
			<-r.ctx.Done()
			return
		}
		hook, dir := newHook(t), t.TempDir()
		cmd := child(t, t.Name(), dir, hook.URL)
		require.NoError(t, cmd.Start())
		hook.next(newRig(t))
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
		require.EqualValues(t, 1, hook.answer(newRig(t, hook.allowed(), inDir(dir)), 200).Counter)
	},
	"ACallbackGoesThroughTheCodec": func(t *testing.T) {
		hook := newHook(t)
		r := newRig(t, hook.allowed(), encrypted())
		id := r.register(r.ref("c"), hook.URL)
		r.notify("c", 1)
		hook.answer(r, hangUp)
		hook.next(r)
		require.Equal(t, hook.URL+"/hook", r.channel("c").Listeners[0].URL)
		r.close()

		r = newRig(t, hook.allowed(), inDir(r.dir))
		log, err := r.log("c")
		require.NoError(t, err)
		stored, err := r.store.SetListener(r.ctx, protocol.ListenerRequest{Stream: log.ID, Listener: protocol.Listener{ID: id, Revision: -1}})
		require.NoError(t, err)
		require.NotRegexp(t, `hush|/hook|127\.0\.0\.1|Authorization`, string(stored.Data)+string(stored.Secret))
		require.Contains(t, string(stored.Secret), base64.StdEncoding.EncodeToString([]byte("binary/encrypted")))

		// A process with no codec makes the other callbacks, and leaves this one as it is.
		_, err = r.channels().RegisterListener(r.ctx, provider.RegisterListenerRequest{Channel: r.ref("c"), URL: hook.URL + "/plain"})
		require.NoError(t, err)
		require.Equal(t, "/plain", hook.answer(r, 200).request.RequestURI)
		r.eventually(func() bool {
			return slices.ContainsFunc(r.channel("c").Listeners, func(l channel.Listener) bool { return l.Accepted == 1 })
		}, "the plain callback is made")
		require.Contains(t, r.channel("c").Listeners, channel.Listener{
			ID: id, URL: "(encoded)", Failures: 1, LastFailure: "no answer; the cause is in the log of the process that tried",
		})
		r.close()

		// One that has it makes both.
		r = newRig(t, hook.allowed(), inDir(r.dir), encrypted())
		req := hook.answer(r, 200).request
		require.Equal(t, []string{"/hook?key=hush", "Bearer hush"}, []string{req.RequestURI, req.Header.Get("Authorization")})
		r.notify("c", 2)
		require.ElementsMatch(t, []string{"/hook", "/plain"}, []string{hook.answer(r, 200).request.URL.Path, hook.answer(r, 200).request.URL.Path})
	},
	"CallbacksGoOnlyWhereAllowed": func(t *testing.T) {
		hook, barred := newHook(t), newHook(t)
		try := func(r *rig, url string, header http.Header) error {
			return failure(r.channels().RegisterListener(r.ctx, provider.RegisterListenerRequest{Channel: r.ref("c"), URL: url, Header: header}))
		}
		require.ErrorIs(t, try(newRig(t), hook.URL, nil), channel.ErrNotAllowed)
		r := newRig(t, hook.allowed())
		require.ErrorIs(t, try(r, barred.URL, nil), channel.ErrNotAllowed)
		require.ErrorIs(t, try(r, hook.URL, http.Header{"A": {"b\r\nC: d"}}), streambed.ErrInvalid)
		require.ErrorAs(t, try(r, fmt.Sprintf("%s/%09000d", hook.URL, 0), nil), new(*streambed.LimitError))

		// What is in the store is checked again by whoever would post it.
		_, _, err := channel.NewHub(r.store, nil).Register(r.ctx, channel.Address{Namespace: temporalServer.Namespace, Name: "c"}, channel.Callback{URL: barred.URL})
		require.NoError(t, err)
		require.NoError(t, try(r, hook.URL, nil))
		for counter := range int64(2) {
			r.notify("c", counter+1)
			hook.answer(r, 200)
		}
		require.Zero(t, barred.received.Load())

		_, err = client.Dial(clientOptions(provider.New(r.store, provider.AllowCallbacks("127.0.0.1"))))
		require.ErrorIs(t, err, streambed.ErrInvalid)
	},
}
