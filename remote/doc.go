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
// was already on its way, gives [ErrInDoubt]. A client can be dialled during an outage.
//
// # Appends
//
// A client's appends share one gRPC stream. Each side sends at once whatever has
// queued up, with no timer, so a lone append is not delayed and a crowd shares
// messages as it shares a sync. A retry is never overtaken by the try before it,
// so what the store says of the retry is true of both.
//
// # Followers
//
// Each Follow is a call of its own, with its own flow control and its own errors. While
// a follower keeps up with one producer, its pages go by the client's one Deliveries call,
// many to a message. One that falls behind there is dropped, and follows again from its cursor.
//
// # Proxies
//
// An HTTP proxy limits calls. By default nginx allows 128 at once on a connection,
// 1 MiB of requests in each, 60 seconds of silence and 4 KiB of error, and it spends
// a connection of its own on each. So a client that finds a proxy at its address
// opens a tunnel: an HTTP/2 connection to the server, carried as bytes in two calls.
// All other calls go inside it, where only the server's limits apply.
package remote

//go:generate ./generate.sh
