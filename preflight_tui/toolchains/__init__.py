"""All that Preflight knows about each language's tools. Other packages use only `base`."""
