"""Writes small PDFs, with text drawn at given places and in a given order."""

PICTURE = "q 612 0 0 792 0 0 cm /Picture Do Q\n"


def drawn(text, x=72, y=700, size=10, turned=False):
    matrix = "0 1 -1 0" if turned else "1 0 0 1"
    escaped = text.replace("(", "\\(").replace(")", "\\)")
    return f"BT /Font {size} Tf {matrix} {x} {y} Tm ({escaped}) Tj ET\n"


def pdf_of(*pages, fields=()):
    """Each page is its drawing commands. `fields` are entries of form widgets, which go on the first page."""
    widgets = " ".join(f"{5 + number} 0 R" for number in range(len(fields)))
    first_page = 5 + len(fields)
    kids = " ".join(f"{first_page + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{widgets}]>>>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        "<</Subtype/Image/Width 2/Height 2/ColorSpace/DeviceGray/BitsPerComponent 8/Length 4>>"
        "stream\naZ z\nendstream",
        *(
            f"<</Type/Annot/Subtype/Widget/F 4/Rect[300 {100 + 30 * number} 500 {120 + 30 * number}]{field}>>"
            for number, field in enumerate(fields)
        ),
    ]
    for number, page in enumerate(pages):
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
            f"/Resources<</Font<</Font 3 0 R>>/XObject<</Picture 4 0 R>>>>"
            f"/Annots[{'' if number else widgets}]>>",
            f"<</Length {len(page)}>>stream\n{page}\nendstream",
        ]
    content, places = "%PDF-1.4\n", ""
    for number, body in enumerate(objects, 1):
        places += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    ending = f"trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{len(content)}\n%%EOF\n"
    return f"{content}xref\n0 {size}\n0000000000 65535 f \n{places}{ending}".encode("cp1252")
