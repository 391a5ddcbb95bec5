replicas: 2
# Elsewhere: nginxinc/nginx-unprivileged
image: localhost/nginx:1
# The directive that answers every request.
answer: return 200 "v1\n";
