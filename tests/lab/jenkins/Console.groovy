// Runs each posted script in real Groovy, and answers 200 with its output or its stack trace.
import com.sun.net.httpserver.HttpExchange
import com.sun.net.httpserver.HttpHandler
import com.sun.net.httpserver.HttpServer

// Shared by every script, so that the classes of the plugins, and with them the libraries, last.
GroovyClassLoader plugins = new GroovyClassLoader()
plugins.addClasspath(args[1])
new File(args[1]).eachFileRecurse { File file ->
    if (file.isFile()) {
        plugins.loadClass((file.path - "${args[1]}/" - '.groovy').replace('/', '.'))
    }
}

HttpServer server = HttpServer.create(new InetSocketAddress('127.0.0.1', args[0] as int), 0)
server.createContext('/', { HttpExchange exchange ->
    StringWriter output = new StringWriter()
    PrintWriter out = new PrintWriter(output)
    try {
        new GroovyShell(plugins, new Binding([out: out])).evaluate(exchange.requestBody.getText('UTF-8'))
    } catch (Throwable thrown) {
        thrown.printStackTrace(out)
    }
    exchange.sendResponseHeaders(200, 0)
    exchange.responseBody.withStream { it.write(output.toString().getBytes('UTF-8')) }
} as HttpHandler)
server.start()
Thread.currentThread().join()
