"""Rejects cross-site requests, and requests from other machines that lack the token."""

import ipaddress
import secrets
import socket

from aiohttp import web

from planetree_rt.web.settings import WebSettings

SECURITY_HEADERS = {
    # The page loads no external resource, and no other site can frame it or embed its files.
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_REMEDY = "Open the link that planetree serve printed."


def get_rejection_reason(request: web.Request, settings: WebSettings) -> str | None:
    """Return the message for a 403 response, or None if `request` is permitted."""
    if not _is_allowed_host(request.host.partition(":")[0].lower(), settings):
        return f"The host name does not belong to this server. {_REMEDY}"
    origin = f"http://{request.host}"
    is_cross_origin = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    # Another site may link to the index page, which contains no show data.
    if request.headers.get("Origin", origin) != origin or (is_cross_origin and request.path != "/"):
        return f"Cross-origin requests are not permitted. {_REMEDY}"
    if settings.token and not request.path.startswith("/static/"):
        request_token = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(request_token, settings.token.encode()):
            return f"This link's token is missing or expired. {_REMEDY}"
    return None


def is_teaching_allowed(request: web.Request, settings: WebSettings) -> bool:
    if settings.allow_remote_teaching:
        return True
    local_address = request.get_extra_info("sockname", [None])[0]
    peer = request.remote
    return peer is not None and (peer == local_address or ipaddress.ip_address(peer).is_loopback)


def _is_allowed_host(host: str, settings: WebSettings) -> bool:
    """Return whether `host` is a name that another site cannot use for DNS rebinding."""
    try:
        return ipaddress.ip_address(host).is_loopback or settings.token is not None
    except ValueError:
        machine_name = socket.gethostname().lower()
        network_names = (machine_name, f"{machine_name}.local") if settings.token else ()
        return host in ("localhost", settings.host.lower(), *network_names)
