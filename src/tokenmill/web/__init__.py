"""The web app: a JSON API over the library, and static pages that show what it returns."""
