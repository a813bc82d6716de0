// Package temporal makes every call that the provider makes to a Temporal server, under one [Budget].
// It also knows what the provider leaves in History: stamps and signals.
//
// The calls go over the connections of the user's own clients, with their credentials.
package temporal
