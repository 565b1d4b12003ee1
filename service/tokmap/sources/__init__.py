"""From a file, a folder or a Hub id to a Spec. `reader` is the way in; `locate` alone parses nothing."""
