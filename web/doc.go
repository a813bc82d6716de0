// Package web serves a [streambed.Store] over HTTP, in the Durable Streams
// protocol. docs/http.md describes the requests.
//
//	/v1/stream/{path}   a standalone stream: create, append, read, close, delete
//	/v1/workflow/{id}   a workflow's stream, or one of its activities': read, and append as an activity
//	/v1/activity/{id}   a standalone activity's stream: read
//
// Beside a provider, get the [Handler] from the provider's Handler method, so
// that it finds streams through Temporal and decodes their values. A request
// is let in by an [Authorizer], or by a [Link] that [LinkKeys] have signed.
//
// The protocol's state is all in the store, so any number of handlers can serve
// one. A handler keeps only feeds: the live readers that want the same from one
// stream share one follower, and each batch is encoded once for them all. A reader
// that falls behind its feed reads from the store, and holds up nobody.
package web
