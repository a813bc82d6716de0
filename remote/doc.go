// Package remote shares one store among processes, over gRPC.
//
// [Serve] serves any [streambed.Store], and [Dial] returns a client that is one.
// docs/deployment.md says how to run them, and store.proto is the protocol.
//
// # Outages
//
// While the server is away, stopping, or holding a store that has failed, a
// client's calls wait and try again until their context ends. A Follow goes on
// after the last page that it yielded. A Write that is not safe to repeat, if it
// was already on its way, gives [ErrInDoubt].
//
// # Appends
//
// A client's appends share one gRPC stream. Each side sends at once whatever has
// queued up, with no timer, so a lone append is not delayed and a crowd shares
// messages as it shares a sync. A retry is never overtaken by the try before it,
// so what the store says of the retry is true of both.
package remote

//go:generate ./generate.sh
