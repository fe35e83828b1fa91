"""Campus sign-in, by OpenID Connect."""
