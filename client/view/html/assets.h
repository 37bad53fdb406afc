// The files beside this one, which embed.sh turns into strings.
#pragma once

extern const char page_html[], page_css[];
extern const char model_js[], heat_js[], lanes_js[], flame_js[], page_js[];
