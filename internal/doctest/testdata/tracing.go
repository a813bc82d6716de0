package prelude

import "go.temporal.io/sdk/interceptor"
