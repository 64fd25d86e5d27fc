# The head of each entry in docs/directives.md, as a manual page's paragraph.
s/`//g
/^- \*\*Description:\*\* /{
    s///
    s/$/./
    h
}
/^- \*\*Syntax:\*\* /{
    s//.TP\n.B /
    s/|/|\\:/g
    G
    p
}
s/^- \*\*\(Default\|Context\):\*\* /.br\n\1: /p
