// Package memo spares working out for each record what it shares with the one before.
package memo

// Last remembers the last result of a function. Its zero value is ready.
type Last[K comparable, V any] struct {
	key   K
	value V
	known bool
}

// Get returns f(key).
func (m *Last[K, V]) Get(key K, f func(K) V) V {
	if !m.known || key != m.key {
		*m = Last[K, V]{key, f(key), true}
	}
	return m.value
}
