# Runs inside a sandbox. Listens on a free loopback port, prints it, and then carries every connection over
# its own input and output, in the pieces that ports.py describes. It ends when its input does.
# It needs only perl-base, which every Debian and Ubuntu image has.
use strict;
use IO::Select;
use IO::Socket::INET;

my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 128) or die;
$0 = 'harnessgrid';    # A model that kills every Perl process then spares this one.
$SIG{PIPE} = 'IGNORE';
$| = 1;
print $listener->sockport, "\n";

# For each connection's number: its socket, the bytes that it has yet to be sent, and whether the host closed it.
# %number leads from a socket back to its number. $received holds the host's bytes until a piece is whole.
my (%client, %number, %unsent, %closing);
my ($count, $received) = (0, '');

sub to_host { print pack('NN', $_[0], length $_[1]), $_[1] or exit }

sub hang_up {
    my $n = shift;
    delete $number{ $client{$n} };
    close delete $client{$n};
    delete $unsent{$n};
    delete $closing{$n};
}

while (1) {
    my $waiting = IO::Select->new(map { $client{$_} } grep { length $unsent{$_} } keys %client);
    my ($readable, $writable) = IO::Select::select(IO::Select->new(\*STDIN, $listener, values %client), $waiting, undef);
    for my $socket (@{ $writable || [] }) {
        my $n = $number{$socket};
        my $sent = syswrite $socket, $unsent{$n}, 65536;
        if (defined $sent) { substr $unsent{$n}, 0, $sent, '' } else { $unsent{$n} = '' }
    }
    for my $source (@{ $readable || [] }) {
        if ($source == $listener) {
            my $socket = $listener->accept or next;
            $socket->blocking(0);
            setsockopt $socket, Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1;
            $client{ $number{$socket} = ++$count } = $socket;
            to_host($count, '');
        } elsif (my $n = $number{$source}) {
            my $piece = '';
            sysread $source, $piece, 65536;
            to_host($n, $piece);
            hang_up($n) unless length $piece;
        } else {    # The host has sent something.
            sysread STDIN, $received, 65536, length $received or exit;
            while (length $received >= 8) {
                my ($to, $size) = unpack 'NN', $received;
                last if length $received < 8 + $size;
                my $piece = substr substr($received, 0, 8 + $size, ''), 8;
                next unless $client{$to};
                if ($size) { $unsent{$to} .= $piece } else { $closing{$to} = 1 }
            }
        }
    }
    hang_up($_) for grep { !length $unsent{$_} } keys %closing;
}
