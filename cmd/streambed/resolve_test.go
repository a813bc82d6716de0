package main

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var errNoList = errors.New("the list failed")

type unlistableStore struct{ protocol.Store }

func (unlistableStore) List(context.Context, streambed.ListRequest) ([]streambed.Info, error) {
	return nil, errNoList
}

func TestAFailedListIsNotTakenForAnEmptyOne(t *testing.T) {
	require.ErrorIs(t, missing(t.Context(), unlistableStore{}, streambed.Name{ID: "s"}), errNoList)
	require.ErrorIs(t, (&appender{stream: new(selector)}).mayCreate(t.Context(), unlistableStore{}, nil), errNoList)
}
