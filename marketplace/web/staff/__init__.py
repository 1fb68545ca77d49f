"""The pages for the site's own staff."""
