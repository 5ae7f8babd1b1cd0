import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.*;
import org.apache.iceberg.inmemory.InMemoryCatalog;
import org.apache.iceberg.inmemory.InMemoryFileIO;
import org.apache.iceberg.io.*;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.Endpoint;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.requests.*;
import org.apache.iceberg.rest.responses.*;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.PropertyAccessor;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.*;

/**
 * A REST catalog on loopback whose every decision is Java Iceberg's own.
 *
 * <p>Its arguments are a warehouse and a port. It prints the port, and runs until its input ends.
 */
public class RestServer {
  private static final InMemoryCatalog CATALOG = new InMemoryCatalog();
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final List<Endpoint> ENDPOINTS =
      List.of(
          Endpoint.V1_LIST_NAMESPACES, Endpoint.V1_CREATE_NAMESPACE, Endpoint.V1_LOAD_NAMESPACE,
          Endpoint.V1_UPDATE_NAMESPACE, Endpoint.V1_DELETE_NAMESPACE, Endpoint.V1_LIST_TABLES,
          Endpoint.V1_CREATE_TABLE, Endpoint.V1_LOAD_TABLE, Endpoint.V1_UPDATE_TABLE,
          Endpoint.V1_DELETE_TABLE, Endpoint.V1_RENAME_TABLE, Endpoint.V1_REGISTER_TABLE);

  public static void main(String[] arguments) throws Exception {
    JSON.setVisibility(PropertyAccessor.FIELD, Visibility.ANY)
        .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
        .setPropertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE);
    RESTSerializers.registerAll(JSON);
    CATALOG.initialize("referee", Map.of("warehouse", arguments[0]));
    // The catalog has no setting for where it keeps metadata files.
    var storage = InMemoryCatalog.class.getDeclaredField("io");
    storage.setAccessible(true);
    storage.set(CATALOG, new OnDisk());

    System.setProperty("sun.net.httpserver.nodelay", "true");
    int port = Integer.parseInt(arguments[1]);
    var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
    server.createContext("/v1/", RestServer::answer);
    server.start();
    System.out.println(server.getAddress().getPort());
    System.in.readAllBytes();
    System.exit(0);
  }

  private static void answer(HttpExchange exchange) throws IOException {
    Object body;
    int status;
    try {
      body = handle(exchange);
      status = body == null ? 204 : 200;
    } catch (RuntimeException | IOException error) {
      status = statusOf(error);
      body =
          ErrorResponse.builder()
              .responseCode(status)
              .withType(error.getClass().getSimpleName())
              .withMessage(String.valueOf(error.getMessage()))
              .build();
    }
    byte[] bytes = body == null ? null : JSON.writeValueAsBytes(body);
    exchange.getResponseHeaders().set("Content-Type", "application/json");
    exchange.sendResponseHeaders(status, bytes == null ? -1 : bytes.length);
    if (bytes != null) {
      exchange.getResponseBody().write(bytes);
    }
    exchange.close();
  }

  private static int statusOf(Exception error) {
    if (error instanceof NoSuchTableException || error instanceof NoSuchNamespaceException) {
      return 404;
    }
    if (error instanceof CommitFailedException
        || error instanceof AlreadyExistsException
        || error instanceof NamespaceNotEmptyException) {
      return 409;
    }
    return error instanceof IllegalArgumentException || error instanceof ValidationException ? 400 : 500;
  }

  private static Object handle(HttpExchange exchange) throws IOException {
    var parts = exchange.getRequestURI().getRawPath().substring(4).split("/");
    var text = exchange.getRequestBody().readAllBytes();
    Namespace space = null;
    TableIdentifier table = null;
    if (parts[0].equals("namespaces") && parts.length > 1) {
      space = Namespace.of(decoded(parts[1]).split("\u001f"));
      parts[1] = "*";
      if (parts.length > 3) {
        table = TableIdentifier.of(space, decoded(parts[3]));
        parts[3] = "*";
      }
    }
    var route = exchange.getRequestMethod() + " " + String.join("/", parts);
    switch (route) {
      case "DELETE namespaces/*" -> CatalogHandlers.dropNamespace(CATALOG, space);
      case "DELETE namespaces/*/tables/*" -> CatalogHandlers.dropTable(CATALOG, table);
      case "POST tables/rename" ->
          CatalogHandlers.renameTable(CATALOG, JSON.readValue(text, RenameTableRequest.class));
      default -> {
        return respond(route, space, table, text);
      }
    }
    return null;
  }

  private static Object respond(String route, Namespace space, TableIdentifier table, byte[] text)
      throws IOException {
    return switch (route) {
      case "GET config" -> ConfigResponse.builder().withEndpoints(ENDPOINTS).build();
      case "GET namespaces" -> CatalogHandlers.listNamespaces(CATALOG, Namespace.empty());
      case "POST namespaces" ->
          CatalogHandlers.createNamespace(CATALOG, JSON.readValue(text, CreateNamespaceRequest.class));
      case "GET namespaces/*" -> CatalogHandlers.loadNamespace(CATALOG, space);
      case "POST namespaces/*/properties" ->
          CatalogHandlers.updateNamespaceProperties(
              CATALOG, space, JSON.readValue(text, UpdateNamespacePropertiesRequest.class));
      case "GET namespaces/*/tables" -> CatalogHandlers.listTables(CATALOG, space);
      case "POST namespaces/*/tables" -> create(space, JSON.readValue(text, CreateTableRequest.class));
      case "POST namespaces/*/register" ->
          CatalogHandlers.registerTable(CATALOG, space, JSON.readValue(text, RegisterTableRequest.class));
      case "GET namespaces/*/tables/*" -> CatalogHandlers.loadTable(CATALOG, table);
      case "POST namespaces/*/tables/*" ->
          CatalogHandlers.updateTable(CATALOG, table, JSON.readValue(text, UpdateTableRequest.class));
      default -> throw new UnsupportedOperationException(route);
    };
  }

  private static Object create(Namespace space, CreateTableRequest request) {
    return request.stageCreate()
        ? CatalogHandlers.stageTableCreate(CATALOG, space, request)
        : CatalogHandlers.createTable(CATALOG, space, request);
  }

  private static String decoded(String part) {
    return URLDecoder.decode(part, StandardCharsets.UTF_8);
  }

  /** Plain local files, which keep their locations as they were spelled. */
  public static class OnDisk extends InMemoryFileIO {
    @Override
    public InputFile newInputFile(String location) {
      return new LocalFile(location);
    }

    @Override
    public OutputFile newOutputFile(String location) {
      return new LocalFile(location);
    }

    @Override
    public void deleteFile(String location) {
      new LocalFile(location).path().delete();
    }
  }

  private record LocalFile(String location) implements InputFile, OutputFile {
    File path() {
      return new File(location.replaceFirst("^file:", ""));
    }

    public boolean exists() {
      return path().exists();
    }

    public long getLength() {
      return path().length();
    }

    public SeekableInputStream newStream() {
      return Files.localInput(path()).newStream();
    }

    public PositionOutputStream create() {
      return Files.localOutput(path()).create();
    }

    public PositionOutputStream createOrOverwrite() {
      return Files.localOutput(path()).createOrOverwrite();
    }

    public InputFile toInputFile() {
      return this;
    }
  }
}
