"""A DNS server on loopback."""

import socketserver
import threading

import dns.message
import dns.rcode
import dns.rrset


class NameServer(socketserver.UDPServer):
    """`records` maps a name to its TXT values. While `is_silent`, it answers nothing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.records, self.is_silent, self.address = {}, False, f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client_address):
        content, socket = request
        reply = dns.message.make_response(dns.message.from_wire(content))
        name = reply.question[0].name
        if values := self.records.get(name.to_text(omit_final_dot=True)):
            reply.answer.append(dns.rrset.from_text(name, 60, "IN", "TXT", *values))
        else:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        if not self.is_silent:
            socket.sendto(reply.to_wire(), client_address)
