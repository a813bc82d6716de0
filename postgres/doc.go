// Package postgres is a [streambed.Store] on PostgreSQL, for any number of processes at
// once. docs/postgres.md covers set-up, replication and migration.
//
// Package index decides, as it does for the embedded store, and its keys are rows.
// Each stream also has a row with a version, which every commit changes. A process keeps the
// state that it last saw, runs the rules on that, and commits the writes of many
// streams together, each on condition that its version is the same. A stream that another
// process has written is locked and loaded first, so neither can starve the other.
//
// PostgreSQL can show a commit that no standby has: the wait for one can be cancelled, and
// ends with a restart. So a process keeps and shows only state that it knows to be
// replicated, because it made the commit, was told by the process that did, or
// has since committed something itself on the server where it read it.
//
// Calls wait through a failover or a cut connection. A commit whose answer was lost
// is looked for in the stream's row version, and is made again only if it is not there.
package postgres
