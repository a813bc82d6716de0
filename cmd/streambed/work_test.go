package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

func TestAnAbortedProducerIsShownAndRefused(t *testing.T) {
	t.Parallel()
	var id streambed.StreamID
	s := serve(t, newStore(t, func(s *seeder) {
		s.create(streambed.Name{ID: "job"})
		id = s.id
	}), anyPorts...)
	client, err := remote.Dial(t.Context(), s.grpc, remote.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Close()) }()
	_, err = client.BeginAttempt(t.Context(), protocol.AttemptRequest{Stream: id, Producer: "p", Attempt: 1, Work: &protocol.Work{Producer: "other"}})
	require.NoError(t, err)
	sh := s.shell()
	sh.feed("1\n", "append", "job", "--producer", "p").exits(exitDone)
	require.NoError(t, client.Resolve(t.Context(), id, []protocol.Verdict{{Producer: "p", Outcome: streambed.TimedOut}}))

	require.Contains(t, sh.ok("tail", "job"), "\n-- Producer p did not succeed (timed-out) and writes no more.\n")
	require.Contains(t, sh.ok("tail", "job", "--json"), `"kind":"aborted","producer":"p","attempt":1,"outcome":"timed-out","time"`)
	require.Equal(t, "1\n", sh.ok("tail", "job", "--values"))
	require.Contains(t, sh.ok("describe", "job"), "p, attempt 1, timed-out\nOpen work    1 with no outcome yet\n")
	require.Regexp(t, `"openWork":1,.*"ended":"timed-out"`, sh.ok("describe", "job", "--json"))
	refusal := sh.feed("1\n2\n", "append", "job", "--producer", "p").exits(exitFailed).stderr.String()
	require.Contains(t, refusal, "is over (timed-out)")
	require.NotContains(t, refusal, "may or may not")
	s.awaitMetric(`streambed_write_seconds_count{op="attempt"} 1`)
	s.awaitMetric(`streambed_write_seconds_count{op="resolve"} 1`)
}
