//go:build tidy

package installtest

// Pebble's cockroachdb/errors requires a genproto from before its split into
// modules. With that one selected, gRPC's imports are ambiguous and a user's
// go mod tidy fails. Our go.mod selects a later one, and this import, which is
// never built, stops go mod tidy from dropping that line.
import _ "google.golang.org/genproto/protobuf/field_mask"
