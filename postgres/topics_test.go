//go:build postgres

package postgres

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/topictest"
)

func TestARareTopicCostsTheSameInALongerStream(t *testing.T) {
	for _, turns := range []int{150, 1500} {
		t.Run(fmt.Sprint(turns), func(t *testing.T) {
			t.Parallel()
			s := open(t, newURL(server))
			topictest.Fill(t, s, turns)
			require.NoError(t, s.Tidy(t.Context()))
			topictest.NewReader(t, backend{s}, turns).RequireCheap()
			verify(t, s)
		})
	}
}

func TestAStreamOfFormat1GetsItsIndex(t *testing.T) {
	t.Parallel()
	const turns = 300
	url, writes := newURL(server), topictest.Format1(turns)
	keys, err := OpenKeys(t.Context(), url, Options{})
	require.NoError(t, err)
	require.NoError(t, keys.Mark(t.Context(), []byte("{}")))
	require.NoError(t, keys.Apply(t.Context(), writes))
	require.NoError(t, keys.Mark(t.Context(), nil))
	require.NoError(t, keys.Close())

	// Both processes search the store.
	s, _ := open(t, url), open(t, url)
	reader := topictest.NewReader(t, backend{s}, turns)
	reader.AwaitIndex()
	reader.RequireCheap()
	verify(t, s)
}
