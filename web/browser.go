package web

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/rs/cors"

	"github.com/streambed/streambed"
)

// activeDestinations are the uses for which a browser would run a response as part of a page.
var activeDestinations = []string{"script", "style", "worker", "sharedworker", "serviceworker", "audioworklet", "paintworklet", "xslt", "manifest"}

// guardBrowsers keeps other origins out of next, and what next sends from being run or cached.
func (h *Handler) guardBrowsers(next http.Handler) (http.Handler, error) {
	origins := h.options.Origins
	// CORS alone would let any page POST plain text, for which a browser does not ask first.
	forgery := http.NewCrossOriginProtection()
	for _, origin := range origins {
		if origin == "*" {
			continue
		}
		if err := forgery.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("%w: %w; write an origin as https://app.example.com", streambed.ErrInvalid, err)
		}
	}
	sharing := cors.New(cors.Options{
		AllowedOrigins:   origins,
		AllowCredentials: !slices.Contains(origins, "*"),
		AllowedMethods:   []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost, http.MethodDelete},
		AllowedHeaders:   []string{"*"},
		ExposedHeaders:   responseHeaders,
		MaxAge:           600,
	})
	var guarded http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		// A stream that is shown as a page has its link in its address.
		header.Set("Referrer-Policy", "no-referrer")
		if forgery.Check(r) != nil && (len(origins) == 0 || !sharing.OriginAllowed(r)) {
			h.refuse(w, r, fmt.Errorf("%w: it comes from a page of another origin", ErrForbidden))
			return
		}
		next.ServeHTTP(w, r)
	})
	// To package cors, no origins means all.
	if len(origins) > 0 {
		guarded = sharing.Handler(guarded)
	}
	return guarded, nil
}

// checkDestination refuses to be a script: a stream's writer chooses both its content and its type.
func checkDestination(r *http.Request) error {
	if destination := r.Header.Get("Sec-Fetch-Dest"); slices.Contains(activeDestinations, destination) {
		return fmt.Errorf("%w: a stream cannot be loaded as a %s", ErrForbidden, destination)
	}
	return nil
}
