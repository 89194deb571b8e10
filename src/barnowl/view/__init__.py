"""The report and the live page. Their HTML, CSS and JavaScript are in `static`."""
